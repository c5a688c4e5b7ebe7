# Read the viewport before its first draw, after a draw, and directly after a resize. Save each
# image through FrameSave in --guarded=DIRECTORY, and without a check in --raw=DIRECTORY.
# Run this script with the Godot example as --path.
extends SceneTree

const FrameSave = preload("res://frame_save.gd")

const NEW_SIZE = Vector2i(480, 270)
const TIMEOUT_FRAMES = 60

var _guarded_directory = ""
var _raw_directory = ""


func _initialize():
	_guarded_directory = _create_directory_from_option("--guarded=")
	_raw_directory = _create_directory_from_option("--raw=")
	if _guarded_directory == "" or _raw_directory == "":
		printerr("usage: godot --script godot_grabs.gd -- --guarded=DIRECTORY --raw=DIRECTORY")
		quit(2)
		return
	_capture_frames()


# A script error must end the run instead of hanging it.
func _process(_delta):
	if Engine.get_process_frames() > TIMEOUT_FRAMES:
		quit(1)
	return false


func _create_directory_from_option(prefix):
	for argument in OS.get_cmdline_user_args():
		if argument.begins_with(prefix):
			var directory = argument.trim_prefix(prefix)
			DirAccess.make_dir_recursive_absolute(directory)
			return directory
	return ""


func _capture_frames():
	root.add_child(load("res://scenes/day.tscn").instantiate())
	await process_frame
	_save_guarded_and_raw("before_first_draw")

	await RenderingServer.frame_post_draw
	_save_guarded_and_raw("drawn")

	root.size = NEW_SIZE
	_save_guarded_and_raw("after_resize")
	quit(0)


func _save_guarded_and_raw(label):
	var file_name = label + ".png"
	FrameSave.save_frame(root, _guarded_directory.path_join(file_name), root.size)
	FrameSave.read_image(root).save_png(_raw_directory.path_join(file_name))
