#!/bin/bash
# Render a document to PDF, and its first page to PNG.
set -e
soffice --headless --convert-to pdf --outdir "$(dirname "$1")" "$1" > /dev/null
pdftoppm -png -r 50 -singlefile "${1%.*}.pdf" "${1%.*}"
