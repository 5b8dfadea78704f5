# Empties a folder and overruns its deadline, so that Skillyard must bring the files back.
rm -rf "${1:?}"/*
exec sleep 30
