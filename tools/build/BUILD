exports_files(["prefix.sh"])
