#!/bin/sh
# Runs a plain Deployment and a gang as a tenant's user, and shows their pods. The argument is the tenant's kubeconfig.
set -eu
export KUBECONFIG="$1"
examples=$(dirname "$0")/../examples

echo "A plain Deployment, and a gang of two pods with eight GPUs each:"
kubectl apply --filename "$examples/gpu-deployment.yaml" --filename "$examples/gpu-gang.yaml"
kubectl wait --for=jsonpath='{.status.readyReplicas}'=2 deployment/serve --timeout=2m >/dev/null
kubectl wait --for=condition=Complete job/gang --timeout=2m >/dev/null
kubectl get pods --output custom-columns='POD:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName,'\
'GPUS:.spec.containers[0].resources.limits.nvidia\.com/gpu,QUEUE:.metadata.labels.kai\.scheduler/queue,'\
'GANG:.metadata.annotations.gpufleet\.io/gang'
