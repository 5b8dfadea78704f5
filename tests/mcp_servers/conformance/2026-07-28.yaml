server:
  # Capabilities that are not advertised.
  - caching:sep-2549-prompts-list-caching-hints
  - completion-complete
  - input-required-result-non-tool-request
  - prompts-get-embedded-resource
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-with-image
  - prompts-list
  # A skill cannot ask the client for a model's answer, its roots or a form of the skill's own.
  - input-required-result-basic-elicitation
  - input-required-result-basic-list-roots
  - input-required-result-basic-sampling
  - input-required-result-capability-check
  - input-required-result-ignore-extra-params
  - input-required-result-multi-round
  - input-required-result-multiple-input-requests
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  # These read fixed test:// addresses, and the only resources are the files of skill folders.
  - resources-read-binary
  - resources-read-text
  - resources-templates-read
