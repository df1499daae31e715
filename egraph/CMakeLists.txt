if(ISOFORM_TESTS)
  find_package(rapidcheck REQUIRED CONFIG)
endif()
isoform_component(egraph PUBLIC isoform_support TEST rapidcheck)
