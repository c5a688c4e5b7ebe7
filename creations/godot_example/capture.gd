# The capture driver loads one scene, waits until it is drawn, and saves it through FrameSave.
extends SceneTree

const FrameSave = preload("res://frame_save.gd")

const USAGE = (
	"usage: godot --script capture.gd -- --scene=PATH --out=DIRECTORY"
	+ " [--warmup=FRAMES] [--tint] [--hide-scene]"
)
const FRAME_SIZE = Vector2i(640, 360)
const TINT = Color(1.0, 0.5, 0.5)
const TIMEOUT_FRAMES = 30
const EXIT_CAPTURE_FAILED = 1
const EXIT_BAD_USAGE = 2

var _scene_path = ""
var _output_directory = ""
var _warmup_frames = 10
var _tint = false
var _hide_scene = false


func _initialize():
	if not _parse_arguments():
		printerr(USAGE)
		quit(EXIT_BAD_USAGE)
		return
	_capture_scene()


# A script error aborts only its function, so without this limit Godot would never exit.
func _process(_delta):
	if Engine.get_process_frames() > _warmup_frames + TIMEOUT_FRAMES:
		printerr("error: the capture did not finish; see the script error above")
		quit(EXIT_CAPTURE_FAILED)
	return false


func _parse_arguments() -> bool:
	for argument in OS.get_cmdline_user_args():
		var value = argument.substr(argument.find("=") + 1)
		if argument.begins_with("--scene="):
			_scene_path = value
		elif argument.begins_with("--out="):
			_output_directory = value
		elif argument.begins_with("--warmup=") and value.is_valid_int() and int(value) >= 0:
			_warmup_frames = int(value)
		elif argument == "--tint":
			_tint = true
		elif argument == "--hide-scene":
			_hide_scene = true
		else:
			printerr("error: unexpected argument: ", argument)
			return false
	return _scene_path != "" and _output_directory != ""


func _capture_scene():
	var scene = load(_scene_path).instantiate()
	if _hide_scene:
		scene.visible = false
	if _tint:
		scene.modulate = TINT
	root.add_child(scene)
	for _frame in _warmup_frames + 1:
		await RenderingServer.frame_post_draw

	DirAccess.make_dir_recursive_absolute(_output_directory)
	var path = _output_directory.path_join(_scene_path.get_file().get_basename() + ".png")
	quit(0 if FrameSave.save_frame(root, path, FRAME_SIZE) else EXIT_CAPTURE_FAILED)
