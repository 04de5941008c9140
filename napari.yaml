name: napari-graphseg
display_name: GraphSeg
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: napari-graphseg.segment
      title: Segment from seeds
      python_name: napari_graphseg.plugin.segment.widget:SegmentWidget
    - id: napari-graphseg.auto
      title: Segment automatically
      python_name: napari_graphseg.plugin.automatic.widget:AutoWidget
    - id: napari-graphseg.table
      title: Object table
      python_name: napari_graphseg.plugin.table.widget:TableWidget
    - id: napari-graphseg.inpaint
      title: Inpaint
      python_name: napari_graphseg.plugin.restoration.inpaint_widget:InpaintWidget
    - id: napari-graphseg.colorize
      title: Colorize
      python_name: napari_graphseg.plugin.restoration.colorize_widget:ColorizeWidget
    - id: napari-graphseg.read
      title: Open an image with its spacing
      python_name: napari_graphseg.plugin.contributions.image_reader:get_reader
    - id: napari-graphseg.read_work
      title: Open a project
      python_name: napari_graphseg.plugin.contributions.project_reader:get_reader
    - id: napari-graphseg.write_labels
      title: Save labels with their geometry
      python_name: napari_graphseg.plugin.contributions.labels_writer:write_labels_layer
    - id: napari-graphseg.sample_coins
      title: Open the coins sample
      python_name: napari_graphseg.plugin.contributions.sample_data:load_coins
    - id: napari-graphseg.sample_coffee
      title: Open the coffee sample
      python_name: napari_graphseg.plugin.contributions.sample_data:load_coffee
    - id: napari-graphseg.sample_nuclei
      title: Open the nuclei sample
      python_name: napari_graphseg.plugin.contributions.sample_data:load_nuclei
    - id: napari-graphseg.sample_monolayer
      title: Open the monolayer sample
      python_name: napari_graphseg.plugin.contributions.sample_data:load_monolayer
  readers:
    - command: napari-graphseg.read
      accepts_directories: true
      filename_patterns:
        [
          "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.lsm", "*.stk", "*.svs", "*.ndpi",
          "*.ptif", "*.ptiff", "*.qptiff", "*.bif", "*.scn",
          "*.companion.ome", "*.zarr", "*.nii", "*.nii.gz", "*.nrrd", "*.nhdr",
          "*.nd2", "*.lif", "*.czi", "*.dcm", "*.dicom", "*.ima", "*.h5", "*.hdf5", "*.hdf", "*.he5",
          "*.mrc", "*.mrcs", "*.rec", "*.st", "*.ali", "*.map", "*.ccp4", "*.mrc.gz", "*.map.gz",
        ]
    - command: napari-graphseg.read_work
      filename_patterns: ["*.graphseg"]
  writers:
    - command: napari-graphseg.write_labels
      display_name: Labels with geometry
      layer_types: [labels]
      filename_extensions:
        [.ome.tif, .ome.tiff, .tif, .tiff, .ome.zarr, .zarr, .nii.gz, .nii, .nrrd]
  widgets:
    - command: napari-graphseg.segment
      display_name: Segment from seeds
    - command: napari-graphseg.auto
      display_name: Segment automatically
    - command: napari-graphseg.table
      display_name: Object table
    - command: napari-graphseg.inpaint
      display_name: Inpaint
    - command: napari-graphseg.colorize
      display_name: Colorize
  menus:
    napari/layers/segment:
      - command: napari-graphseg.segment
      - command: napari-graphseg.auto
  sample_data:
    - key: coins
      display_name: Coins (2D, gray)
      command: napari-graphseg.sample_coins
    - key: coffee
      display_name: Coffee (2D, color)
      command: napari-graphseg.sample_coffee
    - key: monolayer
      display_name: Synthetic monolayer (2D, 90 nuclei)
      command: napari-graphseg.sample_monolayer
    - key: nuclei
      display_name: Synthetic nuclei (3D, anisotropic)
      command: napari-graphseg.sample_nuclei
