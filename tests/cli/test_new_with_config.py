def test_new_writes_the_pack_where_the_config_looks_for_it(shell, workspace):
    (workspace / "packs").mkdir()
    (workspace / "c.yaml").write_text("skill_paths: [packs]")
    printed = shell("skillyard new mine --config c.yaml").out.splitlines()[-1]
    assert shell(printed).out == "Hello, World.\n"
    assert shell("skillyard run mine.greet name=Ada --config c.yaml").out == "Hello, Ada.\n"
