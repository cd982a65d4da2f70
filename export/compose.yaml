# Serves the versions under MODEL_BASE as the model "tickets":
#   MODEL_BASE=/path/to/base docker compose up
services:
  serving:
    image: tensorflow/serving:${TF_SERVING_TAG:-2.20.0}
    init: true # Or the server would not get the signal to stop.
    # TF Serving has no authentication, so the ports are published on this machine only.
    ports:
      - "127.0.0.1:8500:8500" # gRPC
      - "127.0.0.1:8501:8501" # REST
    volumes:
      - type: bind
        source: ${MODEL_BASE:?set MODEL_BASE to the folder given to dela export --to}
        target: /models/tickets
        read_only: true
      - ./models.config:/config/models.config:ro
      - ./batching.config:/config/batching.config:ro
    # Batching is off unless BATCHING=true. Read the rules in batching.config first.
    extends:
      file: flags.yaml
      service: batching-${BATCHING:-false}
