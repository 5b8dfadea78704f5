properties:
  model_endpoint:
    description: The [OpenAI-compatible API](configuration.md#the-model-endpoint) that writes, summarises and translates.
    type: object
    default: {}
    x-endpoint: {url: url, key: key}
    # The skills that need no model go on working without its key.
    x-keep-unset-variables: true
    properties:
      url: {type: string}
      model: {type: string}
      key: {type: string, pattern: '^[^\x00-\x1f\x7f]+$'}
      piece_bytes: {type: integer, minimum: 200}
      parallel: {type: integer, minimum: 1, maximum: 64}
      options: {type: object}
    if: {minProperties: 1}
    then: {required: [url, model]}
    additionalProperties: false
