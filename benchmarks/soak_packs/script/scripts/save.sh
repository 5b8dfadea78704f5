# Writes a word to a file, slowly enough for a kill to come in between.
set -e
mkdir -p "${1%/*}"
: > "$1"
sleep 0.1
printf %s "$2" > "$1"
