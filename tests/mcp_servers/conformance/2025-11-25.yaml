server:
  # Capabilities that are not advertised.
  - completion-complete
  - logging-set-level
  - prompts-get-embedded-resource
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-with-image
  - prompts-list
  - resources-subscribe
  - resources-unsubscribe
  - tools-call-with-logging
  # A skill cannot ask the client for a model's answer or a form of the skill's own.
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - tools-call-elicitation
  - tools-call-sampling
  # These read fixed test:// addresses, and the only resources are the files of skill folders.
  - resources-read-binary
  - resources-read-text
  - resources-templates-read
