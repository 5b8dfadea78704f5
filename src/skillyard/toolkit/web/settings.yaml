# What the guarded client reads. A pack takes these with `settings: {$ref: skillyard.toolkit.web}`.
properties:
  rate_limits:
    description: By host or `*`, requests a second. Otherwise 5, for a host that no grant names.
    type: object
    default: {}
    propertyNames: {format: host}
    # One request an hour is the least.
    additionalProperties: {type: number, minimum: 0.000277}
  max_response_mb:
    description: The largest page or API response, after decompression.
    type: number
    exclusiveMinimum: 0
    default: 20
  max_download_mb:
    description: The largest document or other file.
    type: number
    exclusiveMinimum: 0
    default: 200
