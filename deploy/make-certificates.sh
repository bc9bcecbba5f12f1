#!/usr/bin/env bash
# Makes a new folder with one cluster's TLS certificate, and a dask.yaml that requires it.
# Usage: make-certificates.sh FOLDER [where the cluster will see that folder]
set -euo pipefail
umask 077

mkdir "${1:?name a new folder}"
cp "$(dirname "$0")/clear_tls_errors.py" "$1"
cd "$1"
seen_at=${2:-$PWD}
seen_at=${seen_at//\'/\'\'} # as YAML quotes it

certificate() {
  openssl req -x509 -days 365 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 "$@"
}
certificate -subj "/CN=dsparse authority" -addext "keyUsage=critical,keyCertSign" \
  -keyout ca.key -out ca.pem
certificate -subj "/CN=dsparse cluster" -addext "basicConstraints=critical,CA:FALSE" \
  -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem
# Without this key, no further certificate can ever be admitted.
rm ca.key

cat > dask.yaml <<END
distributed:
  scheduler: &preload {preload: ['$seen_at/clear_tls_errors.py']}
  nanny: *preload
  worker: *preload
  client: *preload
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: '$seen_at/ca.pem'
      scheduler: &identity {cert: '$seen_at/cert.pem', key: '$seen_at/key.pem'}
      worker: *identity
      client: *identity
END
