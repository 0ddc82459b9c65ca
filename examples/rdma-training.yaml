# PyTorch on two nodes of eight GPUs, over InfiniBand. The tenant needs tenant_rdma: true.
#   kubectl apply --filename examples/rdma-training.yaml
#   kubectl logs --follow job/rdma-training
apiVersion: batch/v1
kind: Job
metadata:
  name: rdma-training
  annotations:
    # Both pods start together or not at all.
    kai.scheduler/batch-min-member: "2"
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      labels: {app: rdma-training}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: nvcr.io/nvidia/pytorch:26.01-py3
          command:
            - torchrun
            - --nnodes=2
            - --nproc-per-node=8
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=rdma-training
            - --master-port=29500
            - /job/train.py
          env:
            # Fail rather than fall back to TCP. NCCL_IB_PKEY stays unset, since the tenant's partition is at index 0.
            - {name: NCCL_NET, value: IB}
            - {name: NCCL_DEBUG, value: WARN}
          resources:
            requests: {cpu: 16}
            limits:
              memory: 128Gi
              nvidia.com/gpu: 8
              # One unit gives every adapter of the node.
              rdma/ib: 1
          volumeMounts:
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: job, mountPath: /job}
      volumes:
        # A container's own 64 MiB are too few for NCCL. This counts towards the memory limit.
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 16Gi}
        - name: job
          configMap: {name: rdma-training}
---
# The address of the first pod, at which the others find it.
apiVersion: v1
kind: Service
metadata:
  name: rdma-training
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: rdma-training
    batch.kubernetes.io/job-completion-index: "0"
  ports: [{port: 29500}]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rdma-training
data:
  train.py: |
    import os

    import torch
    import torch.distributed as dist

    gpu = int(os.environ["LOCAL_RANK"])
    torch.cuda.set_device(gpu)
    dist.init_process_group("nccl")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8192, 8192).cuda(), device_ids=[gpu])
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    for step in range(200):
        batch = torch.randn(256, 8192, device="cuda")
        loss = torch.nn.functional.mse_loss(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if gpu == 0 and step % 20 == 0:
            print(f"step {step} on {dist.get_world_size()} GPUs: loss {loss.item():.4f}", flush=True)
    dist.destroy_process_group()
