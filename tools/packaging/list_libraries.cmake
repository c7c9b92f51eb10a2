# Writes to OUTPUT the shared libraries that PROGRAM names, less those that any C++ program gets.

execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${OBJDUMP} --private-headers ${PROGRAM}
                OUTPUT_VARIABLE headers COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "NEEDED +[^\n]+" libraries "${headers}")
list(TRANSFORM libraries REPLACE "NEEDED +" "")
list(FILTER libraries EXCLUDE REGEX "^(ld-|lib(c|m|gcc_s|stdc\\+\\+)\\.so)")
list(JOIN libraries " " libraries)
file(WRITE ${OUTPUT} "set(Troupe_SHARED_LIBRARIES ${libraries})\n")
