name: web_search
version: 1.0.0
description: Search the web.
module: skills.py
extra: web
settings:
  $ref: skillyard.toolkit.web
  properties:
    web_search:
      description: "The [search provider](../../src/skillyard/catalog/web_search/README.md). Unset is `{provider: ddgs}`."
      type: object
      default: {}
      x-endpoint: {url: url, key: api_key, default_url: "https://api.search.brave.com"}
      properties:
        provider: {enum: [ddgs, searxng, brave]}
        url: {type: string}
        api_key: {type: string, pattern: '^[^\x00-\x1f\x7f]+$'}
execution: {timeout: 60, memory_limit_mb: 512, requires_network: true}
