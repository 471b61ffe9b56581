# The settings of the Dagster instance that `evalake pipeline` keeps in the store.
telemetry:
  enabled: false
nux:
  enabled: false

# What a Python target prints may hold its keys, so it goes to the terminal and is not stored.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

# A run whose process died is tried again, and goes on from its journal. A blocked night is not.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

# A run that was killed with the machine must not hold its place in the queue for ever.
run_monitoring:
  enabled: true
  max_runtime_seconds: 86400

retention:
  sensor:
    purge_after_days:
      skipped: 2
