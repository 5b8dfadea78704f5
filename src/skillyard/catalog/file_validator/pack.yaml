name: file-validator
version: 1.0.0
description: Check that a file is sound and is what it claims to be.
module: skills.py
extra: conversion
execution: {timeout: 120, memory_limit_mb: 2048, requires_network: false}
