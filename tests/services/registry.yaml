version: 0.1
log:
  level: warn
storage:
  filesystem:
    rootdirectory: /data
  delete:
    enabled: true
