print("jotted")
