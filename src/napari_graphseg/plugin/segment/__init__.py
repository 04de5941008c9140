"""The "Segment from seeds" widget and its controllers.

`InputPanel` holds the controls that define the `Work`, and emits `changed`. Each feature is a
`Controller` that reads an `InputSnapshot` from it. `PreviewController` owns the solver's thread.

To add a feature, subclass `Controller`, return its controls from `get_section_widgets` and its
shortcuts from `get_key_bindings`, and add one line to `SegmentWidget._create_controllers`.
"""
