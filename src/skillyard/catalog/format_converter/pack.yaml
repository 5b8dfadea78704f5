name: format-converter
version: 1.0.0
description: Convert documents and tables between formats.
module: skills.py
extra: conversion
execution: {timeout: 420, memory_limit_mb: 2048, file_limit_mb: 4096, scratch_limit_mb: 1024, requires_network: false}
