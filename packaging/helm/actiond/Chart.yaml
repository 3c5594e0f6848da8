apiVersion: v2
name: actiond
description: A gate between AI agents and the actions they propose
version: 0.1.0
appVersion: 0.1.0
