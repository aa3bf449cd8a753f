# Tunes in 100 shards; see docs/fleet.md. The nodes need the static CPU manager policy,
# or other pods can run on the measuring core. Two CPUs are one core with two threads.
apiVersion: batch/v1
kind: Job
metadata:
  name: convtune
spec:
  completionMode: Indexed
  completions: 100
  parallelism: 20
  template:
    spec:
      restartPolicy: OnFailure
      nodeSelector:
        node.kubernetes.io/instance-type: YOUR-TYPE
      containers:
        - name: tune
          image: YOUR-IMAGE # anything with convtune on its PATH
          command: [convtune, tune, --samples=50000, --seed=1, "--shard=$(SHARD)/100", "--db=/shards/shard-$(SHARD).db"]
          env:
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
          resources:
            limits: {cpu: 2, memory: 5Gi}
          volumeMounts:
            - {name: shards, mountPath: /shards}
      volumes:
        - name: shards
          persistentVolumeClaim: {claimName: YOUR-SHARED-CLAIM}
