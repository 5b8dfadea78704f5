properties:
  language_models:
    description: >-
      By kind, a [local model](configuration.md#local-models) in place of the default one: a name on the hub, a folder,
      or `none`.
    type: object
    default: {}
    properties:
      sentiment: {type: string, format: model, default: distilbert/distilbert-base-uncased-finetuned-sst-2-english}
      entities: {type: string, format: model, default: dslim/bert-base-NER}
      translation: {type: string, format: model, default: google-t5/t5-small}
