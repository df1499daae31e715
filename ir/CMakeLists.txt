isoform_component(ir PUBLIC isoform_support isoform_lapack Boost::headers)
