# A job, with a cluster of its own. It needs the secret dsparse-tls: see docs/clusters.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: dsparse-job
spec:
  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          securityContext: &group {fsGroup: 1000}
          volumes: &volumes [{name: tls, secret: {secretName: dsparse-tls, defaultMode: 0440}}]
          containers:
            - name: worker
              image: &image dsparse:latest # where you pushed it
              args: [dask, cuda, worker, --name, $(DASK_WORKER_NAME), --protocol, tls,
                     --device-memory-limit, "0.7", --no-dashboard, --dashboard-address, "127.0.0.1:0"]
              env: &env
                - {name: DASK_CONFIG, value: /tls/dask.yaml}
                # The operator's own default is tcp://. It names the service after the cluster.
                - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dsparse-job-scheduler:8786"}
              volumeMounts: &mounts [{name: tls, mountPath: /tls, readOnly: true}]
              resources: {limits: {nvidia.com/gpu: "1"}}
      scheduler:
        spec:
          securityContext: *group
          volumes: *volumes
          containers:
            - name: scheduler
              image: *image
              args: [dask, scheduler, --protocol, tls, --dashboard-address, "127.0.0.1:8787"]
              env: *env
              volumeMounts: *mounts
              ports: [{name: tcp-comm, containerPort: 8786}]
              readinessProbe: {tcpSocket: {port: tcp-comm}}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: dsparse-job, dask.org/component: scheduler}
          ports: [{name: tcp-comm, port: 8786, targetPort: tcp-comm}]
  job:
    spec:
      restartPolicy: Never
      securityContext: *group
      volumes: *volumes
      containers:
        - name: job
          image: *image
          args: [python, job.py, "8"]
          env: *env
          volumeMounts: *mounts
