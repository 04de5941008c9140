"""Export labels as ImageJ ROI sets, GeoJSON, surface meshes and 3D Slicer segmentations."""
