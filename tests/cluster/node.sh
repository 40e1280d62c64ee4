#!/usr/bin/env bash
# The first process in the namespaces that cluster.sh makes: seals them off, starts every daemon, and stays.
# tests/it/real/kubelet/rig.rs knows these addresses too.
set -euo pipefail
[ $$ = 1 ] || { echo "this is for cluster.sh to run" >&2; exit 2; }

node=10.10.0.2
public_registry=10.20.0.1
private_registry=10.20.0.2
company_registry=10.20.0.3
load_balancer=10.30.0.1
services=10.40.0.0/16
pods=10.50.0.0/24

start() {
  local name=$1
  shift
  "$@" >"logs/$name.log" 2>&1 &
}

wait_for() {
  local deadline=$((SECONDS + 240))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { echo "this never succeeded: $*" >&2; exit 1; }
    sleep 0.5
  done
}

# No namespace covers these settings, and the kubelet would write them. It is shown files that already have its values.
protect_kernel_settings() {
  local name value
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  while read -r name value; do
    echo "$value" >"mounts/${name##*/}"
    mount --bind "mounts/${name##*/}" "/proc/sys/$name"
  done <<'END'
vm/overcommit_memory 1
vm/panic_on_oom 0
kernel/panic 10
kernel/panic_on_oops 1
kernel/keys/root_maxkeys 1000000
kernel/keys/root_maxbytes 25000000
END
}

# In a cgroup namespace, a new mount of a controller has the cluster's own group as its root.
mount_own_cgroups() {
  local controllers version=1
  [ ! -e /sys/fs/cgroup/cgroup.controllers ] || version=2
  mount -t sysfs -o ro sysfs /sys
  if [ $version = 2 ]; then
    mount -t cgroup2 cgroups /sys/fs/cgroup
    # Only a group with no process of its own can pass its controllers on to the kubelet's.
    mkdir /sys/fs/cgroup/daemons
    echo $$ >/sys/fs/cgroup/daemons/cgroup.procs
    controllers=$(sed -E 's/[a-z_]+/+&/g' /sys/fs/cgroup/cgroup.controllers)
    wait_for sh -c "echo '$controllers' >/sys/fs/cgroup/cgroup.subtree_control"
    return
  fi
  mount -t tmpfs cgroups /sys/fs/cgroup
  while IFS=: read -r _ controllers _; do
    [ -n "$controllers" ] || continue
    mkdir "/sys/fs/cgroup/${controllers#name=}"
    mount -t cgroup -o "${controllers/name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
  done </proc/self/cgroup
}

# The kubelet, the shim and CNI have these paths built in. A new /run also hides the machine's Docker and containerd.
cover_fixed_paths() {
  mkdir mounts/{lib,log,etc,etc-work}
  mount -t tmpfs run /run
  mount --bind mounts/lib /var/lib
  mount --bind mounts/log /var/log
  mount -t overlay -o "lowerdir=/etc,upperdir=$PWD/mounts/etc,workdir=$PWD/mounts/etc-work" etc /etc
  rm -rf /etc/{containerd,docker,cni,resolv.conf,hosts}
  mkdir -p /etc/containerd /etc/cni/net.d
  touch /etc/resolv.conf
  echo '127.0.0.1 localhost' >/etc/hosts
}

# There is no default route and no DNS, so everything goes by address.
make_network() {
  hostname linux
  ip link set lo up
  ip link add lan up type bridge
  ip address add $node/24 dev lan
  ip route add $services dev lan src $node
  for address in $public_registry $private_registry $company_registry; do ip address add "$address/32" dev lo; done
  echo 1 >/proc/sys/net/ipv4/ip_forward
  # While kube-proxy has no rule for the load balancer, its packets vanish, as they do in a cloud.
  ip route add $load_balancer dev lan src $node
  ip neighbour add $load_balancer lladdr 02:00:00:00:00:01 dev lan nud permanent
}

# Writes pki/NAME.crt and pki/NAME.key. Further arguments go to `openssl req`.
certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 7 -subj "/CN=$1" \
    -out "pki/$1.crt" -keyout "pki/$1.key" "${@:2}"
}

server_certificate() {
  local name=$1 issuer=$2 names=$3
  certificate "$name" -CA "pki/$issuer.crt" -CAkey "pki/$issuer.key" -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=$names"
}

# The node and the images trust public-ca as they would a public root. Nothing trusts company-ca until it is told to.
make_certificates() {
  mkdir pki
  certificate public-ca
  certificate company-ca
  server_certificate api public-ca "IP:$node,IP:${services%0/*}1"
  server_certificate public public-ca "IP:$public_registry"
  server_certificate private public-ca "IP:$private_registry"
  server_certificate company company-ca "IP:$company_registry"
  server_certificate mirror company-ca "IP:$load_balancer"
  openssl genrsa -out pki/accounts.key 2048
}

start_registry() {
  local name=$1 address=$2 more=${3:-}
  cat >"$name.yaml" <<END
version: 0.1
log: {level: warn}
storage: {filesystem: {rootdirectory: /var/lib/registry-$name}}
http: {addr: "$address:443", tls: {certificate: pki/$name.crt, key: pki/$name.key}}
$more
END
  start "registry-$name" docker-registry serve "$name.yaml"
}

start_registries() {
  local login='auth: {htpasswd: {realm: test, path: logins}}'
  htpasswd -nbB -C 4 alice wonderland >logins
  start_registry public $public_registry
  start_registry private $private_registry "$login"
  start_registry company $company_registry "$login"
}

start_api_server() {
  echo 'admin-token,admin,1,system:masters' >tokens.csv
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://$node:6443", certificate-authority: $PWD/pki/public-ca.crt}}]
users: [{name: admin, user: {token: admin-token}}]
END
  chmod 600 kubeconfig
  start etcd etcd --data-dir=/var/lib/etcd --unsafe-no-fsync
  # Without TaintNodesByCondition and the lifecycle controller, a Node object with no kubelet stays schedulable.
  start api-server kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$node \
    --tls-cert-file=pki/api.crt --tls-private-key-file=pki/api.key --token-auth-file=tokens.csv \
    --authorization-mode=RBAC --allow-privileged --service-cluster-ip-range=$services \
    --service-account-key-file=pki/accounts.key --service-account-signing-key-file=pki/accounts.key \
    --service-account-issuer=https://issuer.test --kubelet-preferred-address-types=InternalIP \
    --disable-admission-plugins=TaintNodesByCondition
}

start_controllers() {
  local common=(--kubeconfig=kubeconfig --leader-elect=false --secure-port=0)
  start controllers kube-controller-manager "${common[@]}" '--controllers=*,-node-lifecycle-controller' \
    --root-ca-file=pki/public-ca.crt --service-account-private-key-file=pki/accounts.key \
    --flex-volume-plugin-dir=/var/lib/flex
  start scheduler kube-scheduler "${common[@]}"
}

start_containerd() {
  cat >/etc/cni/net.d/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true,
   "ipam": {"type": "host-local", "subnet": "$pods"}}]}
END
  cat >/etc/containerd/config.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$public_registry/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni.bin_dir = "/usr/lib/cni"
registry.config_path = "/etc/containerd/certs.d"
END
  start containerd containerd
}

start_kubelet() {
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
volumePluginDir: /var/lib/flex
clusterDNS: [$node]
# The disk is the machine's, and may be nearly full for other reasons.
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
# A changed Secret reaches its pods in seconds.
syncFrequency: 5s
END
  start kubelet kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --node-ip=$node
  # A conntrack size of 0 keeps kube-proxy from resizing the machine's table.
  start kube-proxy kube-proxy --kubeconfig=kubeconfig --proxy-mode=iptables --cluster-cidr=$pods \
    --conntrack-max-per-core=0 --oom-score-adj=0
}

# They are `local`, since fsGroup does not apply to a hostPath.
add_volumes() {
  for number in 1 2 3; do
    mkdir "/var/lib/volume-$number"
    cat <<END
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume-$number}
spec:
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /var/lib/volume-$number}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [linux]}]}]
END
  done | kubectl create --validate=false --filename -
}

# `unshare` has made every mount private, so these share nothing with the machine. The kubelet needs them shared.
mount --make-rshared /
mkdir mounts
protect_kernel_settings
mount_own_cgroups
cover_fixed_paths
make_network
make_certificates

start_api_server
start_registries
start_containerd
wait_for curl --fail --cacert pki/public-ca.crt --header 'Authorization: Bearer admin-token' "https://$node:6443/readyz"
start_controllers
start_kubelet
add_volumes
wait_for kubectl wait --for=condition=Ready node/linux --timeout=20s
wait_for kubectl get serviceaccount/default configmap/kube-root-ca.crt
touch ready

# As process 1 it inherits every orphan, and bash reaps them while it waits.
sleep infinity &
wait
