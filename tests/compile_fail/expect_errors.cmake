# Compiles SOURCE, and passes if the compiler prints one error for each comment in it that begins
# with "error:", holding that comment's words, and no other error.
#
# Many mistakes share a file, to pay for Kokkos's headers once. A compiler explains an instantiation
# only the first time, so two mistakes that end in the same one belong in different files. Or
# each stands under `#if ALONE == N`, and is compiled alone against all the file's comments.
cmake_minimum_required(VERSION 3.25)

# Sets `variable` to the matches of `pattern` in `text`, without the characters that break a list.
function(find_all variable pattern text)
  string(REPLACE ";" "<semicolon>" text "${text}")
  string(REGEX REPLACE "[][]" "" text "${text}")
  string(REGEX MATCHALL "${pattern}" matches "${text}")
  set(${variable} "${matches}" PARENT_SCOPE)
endfunction()

file(READ "${SOURCE}" source)
find_all(expected "// error: [^\n]+(\n *// [^\n]+)*" "${source}")
list(TRANSFORM expected REPLACE "^// error: " "")
list(TRANSFORM expected REPLACE "\n *//" "")
if(NOT expected)
  message(FATAL_ERROR "${SOURCE} expects no error")
endif()

file(READ "${FLAGS_FILE}" flags)
if(COMPILER_ID MATCHES "Clang")
  list(APPEND flags -ferror-limit=0 -fno-caret-diagnostics)
else()
  list(APPEND flags -fno-diagnostics-show-caret)
endif()
set(ENV{LC_ALL} C)

# Compiles with any further flags, and stops unless the errors are those expected.
function(expect_errors)
  execute_process(COMMAND "${COMPILER}" ${flags} -fsyntax-only -Werror=unused-result ${ARGN}
                  "${SOURCE}" ERROR_VARIABLE diagnostics)
  find_all(unclaimed "error: [^\n]+" "${diagnostics}")

  set(faults "")
  foreach(words IN LISTS expected)
    set(found -1)
    foreach(error IN LISTS unclaimed)
      string(FIND "${error}" "${words}" position)
      if(position GREATER_EQUAL 0)
        list(FIND unclaimed "${error}" found)
        break()
      endif()
    endforeach()
    if(found EQUAL -1)
      string(APPEND faults "  missing: ${words}\n")
    else()
      list(REMOVE_AT unclaimed ${found})
    endif()
  endforeach()
  foreach(error IN LISTS unclaimed)
    string(APPEND faults "  unexpected ${error}\n")
  endforeach()

  if(faults)
    string(REPLACE "<semicolon>" ";" faults "${faults}")
    message(NOTICE "${diagnostics}")
    message(FATAL_ERROR "${SOURCE} ${ARGN}:\n${faults}")
  endif()
endfunction()

find_all(cases "if ALONE == [0-9]+" "${source}")
list(TRANSFORM cases REPLACE "if ALONE == " "-DALONE=")
foreach(case IN LISTS cases)
  expect_errors(${case})
endforeach()
if(NOT cases)
  expect_errors()
endif()
