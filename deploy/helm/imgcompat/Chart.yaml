apiVersion: v2
name: imgcompat
description: A caching registry mirror and an operator that keep Windows and Linux nodes from getting images they cannot run
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.26.0-0"
