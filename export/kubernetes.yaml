# Trains on two workers. NOT RUN: this example has never been applied to a cluster.
#
# It needs an image that has dela_tf, and a claim "dela-data" that every worker can mount. If one
# worker dies the other exits; Kubernetes restarts both, and --resume goes on from the checkpoint.
apiVersion: v1
kind: Service
metadata:
  name: dela
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: dela
---
apiVersion: batch/v1
kind: Job
metadata:
  name: dela
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 12
  template:
    spec:
      subdomain: dela
      restartPolicy: OnFailure
      terminationGracePeriodSeconds: 120 # Time to validate and to save after SIGTERM.
      containers:
        - name: worker
          image: your-image-with-dela-tf
          command: [dela, train, /data/shards, --label-list, tags] # Name your own labels here.
          args: [--out, /data/run, --stream, --distribute, --resume]
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            # The port has no authentication; keep it within the cluster's own network.
            - name: TF_CONFIG
              value: >-
                {"cluster": {"worker": ["dela-0.dela:2222", "dela-1.dela:2222"]},
                "task": {"type": "worker", "index": $(INDEX)}}
          volumeMounts:
            - name: data
              mountPath: /data
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: dela-data
