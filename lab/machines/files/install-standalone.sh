#!/bin/sh
# Stands in for vCluster's installer, with its documented flags and files. It downloads no binary.
set -eu
[ -d /etc/lab ] || { echo "This stand-in runs only on the lab's machines." >&2; exit 1; }
data=/var/lib/vcluster unit=/etc/systemd/system/vcluster.service
name=vcluster version='' config='' binary='' token='' endpoint='' key='' host='' wait=yes reset=''
echo "install $*" >>/etc/lab/calls
tr '\0' ' ' </proc/$$/cmdline >/etc/lab/argv
while [ $# -gt 0 ]; do
    case $1 in
    --vcluster-name) name=$2; shift ;;
    --vcluster-version) version=$2; shift ;;
    --config) config=$2; shift ;;
    --binary) binary=$2; shift ;;
    --join-token) token=$2; shift ;;
    --join-endpoint) endpoint=$2; shift ;;
    --platform-access-key) key=$2; shift ;;
    --platform-host) host=$2; shift ;;
    --vcluster-kubernetes-bundle) [ -f "$2" ] || { echo "no bundle at $2" >&2; exit 1; }; shift ;;
    --extra-env | --platform-instance-name | --platform-project) shift ;;
    --skip-download | --fips | --platform-insecure) ;;
    --skip-wait) wait='' ;;
    --reset-only) reset=yes ;;
    *) echo "unknown flag $1" >&2; exit 1 ;;
    esac
    shift
done

if [ -n "$reset" ]; then
    systemctl disable --now vcluster 2>/dev/null || true
    rm -rf $unit $unit.d $data /etc/vcluster/secrets /etc/kubernetes /var/lib/kubelet
    systemctl daemon-reload
    exit 0
fi

mkdir -p $data/bin $data/pki /etc/vcluster
install -d -m 700 /etc/vcluster/secrets
cp "${binary:?this stand-in needs --binary}" $data/bin/vcluster
[ -z "$config" ] || cp "$config" /etc/vcluster/vcluster.yaml
[ -z "$token" ] || curl -fsSk -o $data/pki/ca.crt "$endpoint/node/control-plane-download/$token"
while [ -e /etc/lab/pause ]; do touch /etc/lab/paused; sleep 0.1; done
[ ! -e /etc/lab/fail ] || { cat /etc/lab/fail >&2; exit 1; }
echo "LOFT_PLATFORM_ACCESS_KEY=$key" >/etc/vcluster/secrets/platform.env
cat >$unit <<UNIT
[Unit]
StartLimitIntervalSec=0
[Service]
Type=notify
TimeoutStartSec=0
Restart=always
RestartSec=300ms
Environment=VCLUSTER_NAME=$name LOFT_PLATFORM_HOST=$host LAB_VERSION=$version
EnvironmentFile=-/etc/vcluster/secrets/platform.env
ExecStart=$data/bin/vcluster start --config /etc/vcluster/vcluster.yaml
[Install]
WantedBy=multi-user.target
UNIT
systemctl daemon-reload
systemctl enable --now vcluster.service
while [ -n "$wait" ] && [ ! -e $data/kubeconfig.yaml ]; do sleep 1; done
