isoform_component(egraph PUBLIC isoform_support TEST rapidcheck)
