find_library(PTHREADPOOL_LIBRARY pthreadpool REQUIRED)

isoform_component(runtime PRIVATE ${PTHREADPOOL_LIBRARY} Threads::Threads)
