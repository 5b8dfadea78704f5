name: backup-manager
version: 1.0.0
description: Create, manage and restore file backups, with compression and encryption.
module: skills.py
extra: files
category: file_management
capabilities: [backup, compression, encryption]
settings: [backup_keys]
# The memory is for a passphrase: 256 MB for ours, and up to 1,024 MB for one that another program hardened.
execution: {timeout: 86400, memory_limit_mb: 1280, file_limit_mb: 16777216, requires_network: false}
