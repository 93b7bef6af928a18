name: distbucket
version: "0.2.0"
config-version: 2
require-dbt-version: ">=1.8.0"

on-run-start:
  - "{{ distbucket.protect_history_before_run() }}{{ distbucket.wait_before_run() }}"
