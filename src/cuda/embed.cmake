# Writes OUTPUT, which defines kernel_files() as the files in FOLDER.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "{\"${name}\", R\"planish(${text})planish\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"cuda/kernel_files.h\"
std::span<const planish::cuda::KernelFile> planish::cuda::kernel_files() {
static constexpr KernelFile kFiles[] = {\n${entries}};
return kFiles;
}
")
