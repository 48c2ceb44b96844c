AWSTemplateFormatVersion: "2010-09-09"
Description: IAM policies for the callers of one Parley instance, and a role for callers in another account.

Parameters:
  ApiArn:
    Type: String
    AllowedPattern: ^arn:[\w-]+:execute-api:[^/]+$
    Description: The output ApiArn of the instance's stack.
  CallerAccount:
    Type: String
    Default: ""
    AllowedPattern: ^(\d{12})?$
    Description: Another AWS account that may assume a role with WorkerPolicy. An HTTP API takes callers of its own account only.

Conditions:
  HasCallerAccount: !Not [!Equals [!Ref CallerAccount, ""]]

Resources:
  SenderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Begin dialogs and send
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub ${ApiArn}/*/GET/v1/health
              - !Sub ${ApiArn}/*/POST/v1/begin
              - !Sub ${ApiArn}/*/POST/v1/send

  WorkerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Hold both sides of dialogs, and read application tables
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub ${ApiArn}/*/GET/v1/health
              - !Sub ${ApiArn}/*/GET/v1/items
              - !Sub ${ApiArn}/*/POST/v1/begin
              - !Sub ${ApiArn}/*/POST/v1/send
              - !Sub ${ApiArn}/*/POST/v1/receive
              - !Sub ${ApiArn}/*/POST/v1/commit
              - !Sub ${ApiArn}/*/POST/v1/rollback
              - !Sub ${ApiArn}/*/POST/v1/extend
              - !Sub ${ApiArn}/*/POST/v1/end

  ObserverPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: List queues, groups, dialogs, transmissions and events
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub ${ApiArn}/*/GET/v1/health
              - !Sub ${ApiArn}/*/GET/v1/queues
              - !Sub ${ApiArn}/*/GET/v1/caller
              - !Sub ${ApiArn}/*/GET/v1/groups
              - !Sub ${ApiArn}/*/GET/v1/dialogs
              - !Sub ${ApiArn}/*/GET/v1/transmission
              - !Sub ${ApiArn}/*/GET/v1/events
              - !Sub ${ApiArn}/*/GET/v1/status
              - !Sub ${ApiArn}/*/GET/v1/why
              - !Sub ${ApiArn}/*/GET/v1/trace
              - !Sub ${ApiArn}/*/GET/metrics

  AuditorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read the audit, and application tables
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub ${ApiArn}/*/GET/v1/health
              - !Sub ${ApiArn}/*/GET/v1/items
              - !Sub ${ApiArn}/*/GET/v1/audit/changes
              - !Sub ${ApiArn}/*/GET/v1/caller
              - !Sub ${ApiArn}/*/GET/v1/audit/digest

  AdminPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Make every call
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource: !Sub ${ApiArn}/*

  CallerRole:
    Type: AWS::IAM::Role
    Condition: HasCallerAccount
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${CallerAccount}:root"}
            Action: sts:AssumeRole
      ManagedPolicyArns: [!Ref WorkerPolicy]

Outputs:
  SenderPolicyArn: {Value: !Ref SenderPolicy}
  WorkerPolicyArn: {Value: !Ref WorkerPolicy}
  ObserverPolicyArn: {Value: !Ref ObserverPolicy}
  AuditorPolicyArn: {Value: !Ref AuditorPolicy}
  AdminPolicyArn: {Value: !Ref AdminPolicy}
  CallerRoleArn: {Condition: HasCallerAccount, Value: !GetAtt CallerRole.Arn}
