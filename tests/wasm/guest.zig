//! The guest that the tests run, as a WASI command or through `execute`. A request's `case` says what it does.
const std = @import("std");
const wasi = std.os.wasi;
const Value = std.json.Value;
const heap = std.heap.wasm_allocator;

const megabyte = 1 << 20;
var errno: wasi.errno_t = .SUCCESS;
var calls: u32 = 0;
var kept: [64]u8 = @splat(0);

pub fn main() !void {
    if (@import("builtin").wasi_exec_model == .reactor) return;
    put(1, try respond(try readAll(0)));
}

export fn alloc(size: usize) ?[*]u8 {
    return (heap.alloc(u8, size) catch return null).ptr;
}

export fn execute(request: [*]const u8, size: usize) u64 {
    const answer = respond(request[0..size]) catch |failure| {
        put(2, @errorName(failure));
        @trap();
    };
    return @as(u64, @intFromPtr(answer.ptr)) << 32 | answer.len;
}

fn respond(request: []const u8) ![]const u8 {
    return act(request) catch |failure| switch (failure) {
        error.Refused => json(.{ .success = false, .code = "permission_denied", .@"error" = .{ .@"[Errno]" = errno } }),
        else => failure,
    };
}

fn act(text: []const u8) ![]const u8 {
    const request = try std.json.parseFromSliceLeaky(Value, heap, text, .{});
    const data = request.object.get("data").?.object;
    const case = (data.get("case") orelse return ok(request)).string;
    const arguments = data.get("arguments").?.object;
    const operation = request.object.get("operation").?.string;
    const named = if (std.mem.startsWith(u8, operation, "produce")) data.get("grant") else arguments.get("path");
    const path = if (named) |value| value.string else "";
    const value = arguments.get("value") orelse .null;

    if (is(case, "echo")) return ok(value);
    if (is(case, "answer")) return value.string;
    if (is(case, "variables")) return ok(.{try variables()});
    if (is(case, "read")) return ok(try readAll(try open(path, .{}, false)));
    if (is(case, "list_beside")) return ok(try list(std.fs.path.dirname(path).?));
    if (is(case, "count_calls")) {
        calls += 1;
        defer @memcpy(kept[0..value.string.len], value.string);
        return ok(.{ calls, std.mem.sliceTo(&kept, 0) });
    }
    if (is(case, "allocate_at_once")) return ok((try filled(1024 * megabyte)).len / megabyte);
    if (is(case, "allocate_bit_by_bit")) {
        for (0..512) |_| std.mem.doNotOptimizeAway(try filled(megabyte));
        return ok(512);
    }
    if (is(case, "return_a_flood")) return ok(try filled(20 * megabyte));
    if (is(case, "print_a_flood") or is(case, "print_a_flood_of_errors")) {
        const line = try filled(megabyte);
        for (0..20) |_| put(if (is(case, "print_a_flood")) 1 else 2, line);
    } else if (is(case, "log")) {
        put(2, value.string);
    } else if (is(case, "exit_at_once")) {
        put(2, "last words");
        wasi.proc_exit(3);
    } else if (is(case, "trap")) {
        @trap();
    } else if (is(case, "spin")) {
        put(2, "started\n");
        while (true) std.mem.doNotOptimizeAway(&calls);
    } else if (is(case, "sleep") or is(case, "sleep_then_write")) {
        sleep(if (arguments.get("seconds")) |seconds| @intCast(seconds.integer) else 60);
        if (!is(case, "sleep")) try write(path, "late");
    } else if (is(case, "write_then_sleep")) {
        try write(path, "half");
        sleep(60);
    } else if (is(case, "write")) {
        try write(path, "changed");
    } else if (is(case, "write_a_huge_file")) {
        const file, const block = .{ try open(path, .{ .CREAT = true }, true), try filled(megabyte) };
        for (0..100) |_| put(file, block);
    } else if (is(case, "write_megabytes")) {
        try write(path, try filled(@intCast(value.integer * megabyte)));
    } else if (is(case, "create_beside")) {
        try write(try std.mem.concat(heap, u8, &.{ path, ".new" }), "new");
    } else if (is(case, "truncate_by_opening")) {
        _ = try open(path, .{ .TRUNC = true }, false);
    } else {
        const folder, const name = try resolve(path);
        const target = (arguments.get("target") orelse Value{ .string = "" }).string;
        if (is(case, "remove") or is(case, "replace_with_link")) try check(wasi.path_unlink_file(folder, name.ptr, name.len));
        if (is(case, "leave_link") or is(case, "replace_with_link")) {
            try check(wasi.path_symlink(target.ptr, target.len, folder, name.ptr, name.len));
        } else if (is(case, "write_by_hard_link")) {
            const other, const old = try resolve(target);
            try check(wasi.path_link(other, .{}, old.ptr, old.len, folder, name.ptr, name.len));
            try write(path, "changed");
        } else if (!is(case, "remove")) return error.UnknownCase;
    }
    return ok(null);
}

fn is(case: []const u8, name: []const u8) bool {
    return std.mem.eql(u8, case, name);
}

fn json(value: anytype) ![]const u8 {
    return std.json.Stringify.valueAlloc(heap, value, .{});
}

fn ok(result: anytype) ![]const u8 {
    return json(.{ .success = true, .result = result });
}

fn check(code: wasi.errno_t) !void {
    errno = code;
    if (code != .SUCCESS) return error.Refused;
}

fn filled(size: usize) ![]const u8 {
    const block = try heap.alloc(u8, size);
    @memset(block, 'x');
    return block;
}

fn put(file: wasi.fd_t, text: []const u8) void {
    var rest = text;
    var written: usize = 0;
    while (rest.len > 0) : (rest = rest[written..]) {
        if (wasi.fd_write(file, &.{.{ .base = rest.ptr, .len = rest.len }}, 1, &written) != .SUCCESS) return;
    }
}

fn readAll(file: wasi.fd_t) ![]const u8 {
    var text: std.ArrayList(u8) = .empty;
    var block: [1 << 16]u8 = undefined;
    var size: usize = 1;
    while (size > 0) {
        try check(wasi.fd_read(file, &.{.{ .base = &block, .len = block.len }}, 1, &size));
        try text.appendSlice(heap, block[0..size]);
    }
    return text.items;
}

fn sleep(seconds: u64) void {
    put(2, "started\n");
    var alarm = std.mem.zeroes([6]u64);
    alarm[2] = @intFromEnum(wasi.clockid_t.MONOTONIC);
    alarm[3] = seconds * std.time.ns_per_s;
    var event: wasi.event_t = undefined;
    var count: usize = 0;
    _ = wasi.poll_oneoff(@ptrCast(&alarm), &event, 1, &count);
}

/// As libc does it: the opened folder with the longest name that the path starts with.
fn resolve(path: []const u8) !struct { wasi.fd_t, []const u8 } {
    var best: wasi.fd_t = -1;
    var length: usize = 0;
    var folder: wasi.fd_t = 3;
    var status: wasi.prestat_t = undefined;
    while (wasi.fd_prestat_get(folder, &status) == .SUCCESS) : (folder += 1) {
        const name = try heap.alloc(u8, status.u.dir.pr_name_len);
        try check(wasi.fd_prestat_dir_name(folder, name.ptr, name.len));
        if (name.len > length and std.mem.startsWith(u8, path, name)) best, length = .{ folder, name.len };
    }
    if (best < 0) try check(.NOTCAPABLE);
    const rest = std.mem.trimStart(u8, path[length..], "/");
    return .{ best, if (rest.len > 0) rest else "." };
}

fn open(path: []const u8, flags: wasi.oflags_t, writes: bool) !wasi.fd_t {
    const folder, const name = try resolve(path);
    const rights: wasi.rights_t = .{ .FD_READ = !writes, .FD_WRITE = writes };
    var file: wasi.fd_t = undefined;
    try check(wasi.path_open(folder, .{ .SYMLINK_FOLLOW = true }, name.ptr, name.len, flags, rights, rights, .{}, &file));
    return file;
}

fn write(path: []const u8, text: []const u8) !void {
    put(try open(path, .{ .CREAT = true, .TRUNC = true }, true), text);
}

fn list(path: []const u8) ![]const []const u8 {
    var block: [1 << 14]u8 = undefined;
    var size: usize = 0;
    try check(wasi.fd_readdir(try open(path, .{ .DIRECTORY = true }, false), &block, block.len, 0, &size));
    var names: std.ArrayList([]const u8) = .empty;
    var at: usize = 0;
    while (at < size) {
        const name = block[at + 24 ..][0..std.mem.readInt(u32, block[at + 16 ..][0..4], .little)];
        if (!is(name, ".") and !is(name, "..")) try names.append(heap, try heap.dupe(u8, name));
        at += 24 + name.len;
    }
    return names.items;
}

fn variables() !std.json.ArrayHashMap([]const u8) {
    var count: usize = 0;
    var size: usize = 0;
    try check(wasi.environ_sizes_get(&count, &size));
    const entries = try heap.alloc([*:0]u8, count);
    if (count > 0) try check(wasi.environ_get(entries.ptr, (try heap.alloc(u8, size)).ptr));
    var found: std.json.ArrayHashMap([]const u8) = .{};
    for (entries) |entry| {
        var parts = std.mem.splitScalar(u8, std.mem.span(entry), '=');
        try found.map.put(heap, parts.first(), parts.rest());
    }
    return found;
}
