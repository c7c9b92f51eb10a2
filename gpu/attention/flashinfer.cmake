# Fetches FlashInfer's headers into the build folder, from the wheel that flashinfer.txt pins.

option(TROUPE_FLASHINFER "Build the fast path of attention, whose headers pip fetches" ON)
set(TROUPE_FLASHINFER_WHEEL "" CACHE FILEPATH "FlashInfer's wheel, for a build with no network")

# troupe_find_flashinfer(VARIABLE) gives the unpacked wheel's folder. If there is none, it says why.
function(troupe_find_flashinfer variable)
  set(${variable} "" PARENT_SCOPE)
  set(without "Attention on a GPU will use the simple kernel, which is slower")
  if(NOT TROUPE_FLASHINFER)
    return()
  elseif(CUDAToolkit_VERSION VERSION_LESS 12.9)
    message(WARNING "FlashInfer needs CUDA Toolkit 12.9 or later. ${without}.")
    return()
  endif()

  set(pin ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/flashinfer.txt)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pin})
  file(STRINGS ${pin} requirement REGEX "^flashinfer")
  string(REGEX MATCH "[0-9a-f]+$" hash "${requirement}")
  set(folder ${PROJECT_BINARY_DIR}/flashinfer)
  if(EXISTS ${folder}/${hash})
    set(${variable} ${folder} PARENT_SCOPE)
    return()
  endif()

  file(REMOVE_RECURSE ${folder})
  set(wheel ${TROUPE_FLASHINFER_WHEEL})
  if(NOT wheel)
    message(NOTICE "Fetching FlashInfer's headers with pip")
    # The wheel asks for Python 3.11, which its headers do not need.
    execute_process(
      COMMAND python3 -m pip download --quiet --disable-pip-version-check --retries 2 --no-deps
              --only-binary :all: --python-version 3.11 --require-hashes --requirement ${pin}
              --dest ${folder}/download
      RESULT_VARIABLE status
      ERROR_VARIABLE errors)
    if(NOT status EQUAL 0)
      message(WARNING "python3 -m pip could not fetch FlashInfer (${status}): ${errors}"
                      "${without}. Mend that or set TROUPE_FLASHINFER_WHEEL, and run cmake again.")
      return()
    endif()
    file(GLOB wheel ${folder}/download/*.whl)
  endif()
  file(SHA256 ${wheel} found)
  if(NOT found STREQUAL hash)
    message(FATAL_ERROR "${wheel} has the SHA-256 ${found}, and is not the wheel that ${pin} pins")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${folder} TOUCH
       PATTERNS flashinfer/data/include flashinfer/data/cccl */licenses/LICENSE */licenses/NOTICE)
  file(REMOVE_RECURSE ${folder}/download)
  file(TOUCH ${folder}/${hash})
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()
