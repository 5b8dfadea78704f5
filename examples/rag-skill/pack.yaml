name: rag-skill
version: 1.0.0
description: Ranked search over documents.
wasm: skill.wasm # Make it with: skillyard build examples/rag-skill
mount_path: /toolfs/rag
default_skill: search
