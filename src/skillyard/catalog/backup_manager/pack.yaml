name: backup-manager
version: 1.0.0
description: Create, manage and restore file backups, with compression and encryption.
module: skills.py
extra: files
category: file_management
capabilities: [backup, compression, encryption]
settings:
  properties:
    backup_keys:
      description: By name, the [keys and passphrases](../../src/skillyard/catalog/backup_manager/README.md#encryption) that encrypt and open backups.
      type: object
      default: {}
      x-private-variables: true
      # A call that names one key does not need the others.
      x-keep-unset-variables: true
      additionalProperties:
        type: object
        properties: {identity: {type: string}, recipient: {type: string}, passphrase: {type: string}}
# The memory is for a passphrase: 256 MB for ours, and up to 1,024 MB for one that another program hardened.
execution: {timeout: 86400, memory_limit_mb: 1280, file_limit_mb: 16777216, requires_network: false}
