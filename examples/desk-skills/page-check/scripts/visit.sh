#!/bin/bash
# Print a page after its scripts have run, and save a screenshot.
set -e
curl --silent --output /dev/null --retry 30 --retry-delay 1 --retry-connrefused "$1"
chromium --headless --no-sandbox --screenshot=/tmp/page.png --dump-dom "$1" 2> /dev/null
