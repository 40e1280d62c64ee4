#!/usr/bin/env bash
# A real one-node Kubernetes cluster for tests. It lives in namespaces of its own, has no route out, and changes no
# setting of the machine. It needs root and Debian 12.
#
#   cluster.sh install                 Install the programs that it needs
#   cluster.sh run FOLDER 1.6|1.7      Run it on that containerd. It prints `ready`, and ends when standard input does
#   cluster.sh exec FOLDER COMMAND...  Run a command on its node
#
# FOLDER must not exist yet, and is removed at the end. Until then the daemons' logs are in FOLDER/logs.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

install() {
  # shellcheck source=.ci/tools.sh
  source "$here/../../.ci/tools.sh"
  from_debian containerd runc /usr/lib/cni/bridge=containernetworking-plugins docker-registry skopeo iptables \
    ip=iproute2 htpasswd=apache2-utils openssl curl unshare=util-linux busybox=busybox-static
  # Later kubelets give up cgroup v1 and containerd 1.
  from_conda_forge etcd helm=kubernetes-helm 'kubelet=kubernetes-node=1.34' 'kube-apiserver=kubernetes-server=1.34' \
    'kubectl=kubernetes-client=1.34'
  # Debian 12 has containerd 1.6. Debian 13's runs on it as it is.
  from_later_debian trixie containerd "$tools/debian-containerd-1.7"
}

# The groups lie below the caller's own, so that the caller's limits hold for the cluster too.
make_cgroups_v1() {
  local controllers path parent group
  while IFS=: read -r _ controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}${path%/}
    if [ -z "$controllers" ] || [ ! -d "$parent" ]; then continue; fi
    group=$parent/imgcompat-cluster-$$
    mkdir "$group"
    cgroups+=("$group")
    if [ "$controllers" = cpuset ]; then
      cat "$parent/cpuset.cpus" >"$group/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$group/cpuset.mems"
    fi
  done </proc/self/cgroup
}

# A group that holds processes cannot pass controllers on. So this one lies below the nearest that passes on enough.
make_cgroup_v2() {
  local parent
  parent=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
  until [[ " $(cat "$parent/cgroup.subtree_control") " == *" cpuset cpu "*"memory "*"pids "* ]]; do
    parent=$(dirname "$parent")
    [[ $parent == /sys/fs/cgroup* ]] || { echo "no cgroup passes on cpuset, cpu, memory and pids" >&2; exit 1; }
  done
  mkdir "$parent/imgcompat-cluster-$$"
  cgroups+=("$parent/imgcompat-cluster-$$")
}

# Every process and mount of the cluster ends with its first process, which ends with `unshare`.
clean_up() {
  trap '' HUP INT PIPE TERM
  if [ -n "$launcher" ]; then
    kill -KILL "$launcher" 2>/dev/null || true
    wait "$launcher" 2>/dev/null || true
  fi
  for group in "${cgroups[@]}"; do
    # A group stays busy until its last process has gone.
    for _ in {1..300}; do
      if find "$group" -depth -type d -delete 2>/dev/null; then break; fi
      sleep 0.1
    done
  done
  rm -rf --one-file-system "$folder"
}

run() {
  local version=$1 runtime=/usr/bin
  install >&2
  [ "$version" = 1.6 ] || runtime=$tools/debian-containerd-$version/usr/bin
  [[ $("$runtime/containerd" --version) =~ \ v?"$version". ]] || { echo "there is no containerd $version" >&2; exit 1; }

  mkdir "$folder"
  cgroups=() launcher=
  trap clean_up EXIT
  trap 'exit 1' HUP INT PIPE TERM
  cd "$folder"
  mkdir logs home
  printf '%s\n' "PATH=$runtime:$PATH:/sbin" "HOME=$folder/home" "KUBECONFIG=$folder/kubeconfig" \
    "SSL_CERT_FILE=$folder/pki/public-ca.crt" CONTAINERD_NAMESPACE=k8s.io LANG=C.UTF-8 >environment
  mapfile -t environment <environment
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then make_cgroup_v2; else make_cgroups_v1; fi
  (
    for group in "${cgroups[@]}"; do echo "$BASHPID" >"$group/cgroup.procs"; done
    exec env -i "${environment[@]}" unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc \
      "$here/node.sh"
  ) </dev/null >logs/node.log 2>&1 &
  launcher=$!
  # On cgroup v2 the node's group must hold no process but the node's, so `unshare` makes way once it has forked.
  if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
    until pgrep --parent "$launcher" >/dev/null || ! kill -0 "$launcher"; do sleep 0.1; done
    mkdir "${cgroups[0]}/launcher"
    echo "$launcher" >"${cgroups[0]}/launcher/cgroup.procs"
  fi

  until [ -e ready ]; do
    kill -0 "$launcher" 2>/dev/null || { tail -n 15 logs/*.log >&2; exit 1; }
    sleep 0.2
  done
  pgrep --parent "$launcher" >first.pid
  echo ready
  while read -r _; do :; done
}

enter() {
  mapfile -t environment <"$folder/environment"
  exec nsenter --target "$(cat "$folder/first.pid")" --net --mount --pid --uts --ipc --wdns="$folder" \
    env -i "${environment[@]}" "$@"
}

case ${1:-}:$# in
  install:1) install ;;
  run:3) folder=$(realpath "$2") && run "$3" ;;
  exec:[3-9] | exec:??*) folder=$(realpath "$2") && enter "${@:3}" ;;
  *) sed -n '2,9s/^# \?//p' "$0" >&2 && exit 2 ;;
esac
