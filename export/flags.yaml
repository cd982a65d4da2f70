# The server's flags, for compose.yaml. It does not start with a batching file while batching is off.
services:
  batching-false:
    command:
      - --model_config_file=/config/models.config
      - --model_config_file_poll_wait_seconds=60
  batching-true:
    command:
      - --model_config_file=/config/models.config
      - --model_config_file_poll_wait_seconds=60
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
