"""What a skill is: its definition, arguments, context, result and errors."""
