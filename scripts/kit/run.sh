#!/bin/sh
# The GPU kit's one command, which is packed as `run`.
kit=$(cd "$(dirname "$0")" && pwd)
PATH=$kit/bin:$PATH exec "$kit/bin/node" "$kit/scripts/kit/main.js" "$@"
