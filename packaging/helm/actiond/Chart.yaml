apiVersion: v2
name: actiond
description: A gate between AI agents and the actions they propose
version: 0.2.0
appVersion: 0.2.0
