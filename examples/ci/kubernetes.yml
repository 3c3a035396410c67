# The job starts only if the check passes, and the verdict becomes the init container's termination message.
apiVersion: v1
kind: Pod
metadata: { name: train }
spec:
  restartPolicy: Never
  initContainers:
    - name: gpuinfo
      image: your-image-with-gpuinfo
      command: [gpuinfo, check, --quiet]
      terminationMessagePolicy: FallbackToLogsOnError
      resources: { limits: { nvidia.com/gpu: 8 } }
  containers:
    - name: train
      image: your-training-image
      resources: { limits: { nvidia.com/gpu: 8 } }
