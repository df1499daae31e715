isoform_component(runtime PRIVATE Threads::Threads)
