---
namespace: vpcnet
name: cni
version: 0.2.0
readme: README.md
authors:
  - The vpcnet.cni project
description: Give every container on an EC2 fleet its own VPC address, with a warm pool, interface tuning and audits.
license:
  - GPL-3.0-or-later
tags: [aws, cloud, containers, linux, networking]
dependencies: {}
# Galaxy demands a URL here. Whoever publishes the collection puts the real one in.
repository: https://example.org/vpcnet/cni
build_ignore:
  - .*
  - "*.tar.gz"
  - "*/__pycache__"
  - Makefile
  - build
  - pyproject.toml
  - tests
