# The part of build.cmake that follows the inputs which configuring or building may change unnoticed:
# undeclared ones in the build folder, such as a generator that the project builds, and declared
# ones that get no newer date, such as an unpacked header or a link that is repointed.

set(scripts "${CMAKE_CURRENT_LIST_DIR}")
# Beside this record, `-named` lists what each step names and `-traced` what a tracer saw it read.
set(uses CMakeFiles/cubuild-made)
# What these scripts read is no input of the project.
set(untraced env CUBUILD_FILE_LOG= LC_ALL=C "BUILD=${build}" "PROJECT=${SOURCE}")

function(list_named_files)
  if(EXISTS "${build}/build.ninja")
    set(rules build.ninja)
    ninja_command(depfiles)
    list(APPEND depfiles -t deps)
  else()
    file(STRINGS "${build}/CMakeFiles/TargetDirectories.txt" folders ENCODING UTF-8)
    set(rules "")
    set(depfiles find /dev/null)
    foreach(folder IN LISTS folders)
      if(EXISTS "${folder}/build.make")
        list(APPEND rules "${folder}/build.make")
        list(APPEND depfiles "${folder}")
      endif()
    endforeach()
    list(APPEND depfiles -name *.d -type f -exec cat {} +)
  endif()
  execute_process(COMMAND ${untraced} ${depfiles}
    COMMAND ${untraced} LAST=${uses}-named awk -f "${scripts}/named_files.awk" ${rules} depfiles=1 -
    WORKING_DIRECTORY "${build}" OUTPUT_FILE "${build}/${uses}-part"
    COMMAND_ERROR_IS_FATAL LAST)  # rules that Ninja rejects are the build's to report
  file(RENAME "${build}/${uses}-part" "${build}/${uses}-named")
endfunction()

# Sets `result` to whether a step has run or was traced since the record was written.
function(has_news result)
  set(${result} FALSE PARENT_SCOPE)
  foreach(file .ninja_log ${uses}-traced)  # make has no log, and a missing file counts as newer
    if("${build}/${file}" IS_NEWER_THAN "${build}/${uses}")
      set(${result} TRUE PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# Has the build repeat the steps whose inputs differ, other than those in ARGN, and sets `stale` to
# their outputs. `when` is as in made_inputs.sh.
function(follow_made_inputs when)
  execute_process(
    COMMAND ${untraced} sh "${scripts}/made_inputs.sh" ${when} ${uses} ${uses}-named ${uses}-traced
    WORKING_DIRECTORY "${build}" OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" stale "${text}")
  list(REMOVE_ITEM stale "" ${ARGN})
  if(NOT "${stale}" STREQUAL "")
    make_again(${stale} ${ARGN})
  endif()
  file(RENAME "${build}/${uses}.new" "${build}/${uses}")
  set(stale "${stale}" PARENT_SCOPE)
endfunction()

# Builds until no step is stale, also after a failure, which a stale file may have caused.
# Each round repeats the steps of the earlier ones, so every round adds a step and the rounds end.
function(build_until_current result)
  set(repeated "")
  while(TRUE)
    run(succeeded --build "${build}" ${ARGN})
    has_news(has_run)
    if(NOT has_run)
      break()
    endif()
    list_named_files()
    follow_made_inputs(after ${repeated})
    if("${stale}" STREQUAL "")
      break()
    endif()
    list(APPEND repeated ${stale})
  endwhile()
  set(${result} ${succeeded} PARENT_SCOPE)
endfunction()
